"""The table of sources."""

from bnnood.data.inputs import Inputs
from bnnood.features.classifier import ClassifierSource
from bnnood.features.network import NetworkSource
from bnnood.features.outputs import OutputsSource
from bnnood.features.own_model import OwnModelSource
from bnnood.features.pretrained import PretrainedSource
from bnnood.features.source import Source, SourceOptions
from bnnood.features.table import TableSource
from bnnood.features.text import TextSource
from bnnood.runtime.errors import BnnoodError

SOURCES: dict[str, type[Source]] = {
    ClassifierSource.kind: ClassifierSource,
    OwnModelSource.kind: OwnModelSource,
    OutputsSource.kind: OutputsSource,
    PretrainedSource.kind: PretrainedSource,
    TextSource.kind: TextSource,
    TableSource.kind: TableSource,
    NetworkSource.kind: NetworkSource,
}
"""They are asked in this order. The last takes whatever is left, or says what is wrong with it."""


def choose_source(inputs: Inputs, options: SourceOptions) -> Source:
    if options.model is None:
        inputs.require_one_array()
    elif inputs.text_columns:
        raise BnnoodError(
            "With your own model, give the tokens that it takes and not the texts. For another "
            "sentence encoder, give --encoder (encoder=) in place of the model."
        )
    offers = (kind.choose(inputs, options) for kind in SOURCES.values())
    return next(source for source in offers if source is not None)
