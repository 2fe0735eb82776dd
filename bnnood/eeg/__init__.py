"""Seizure detectors trained on noisy labels. This is research software, not a medical device."""

from bnnood.eeg.cross_validation import cross_validate
from bnnood.eeg.detection import detect, detect_folder
from bnnood.eeg.evaluation import evaluate
from bnnood.eeg.events import Event
from bnnood.eeg.fitting import train
from bnnood.eeg.inference.doubts import Doubt
from bnnood.eeg.inference.result import Detection
from bnnood.eeg.model import SeizureModel, load
from bnnood.eeg.reviewing import review
from bnnood.eeg.simulator.bids import simulate

__all__ = [
    "Detection",
    "Doubt",
    "Event",
    "SeizureModel",
    "cross_validate",
    "detect",
    "detect_folder",
    "evaluate",
    "load",
    "review",
    "simulate",
    "train",
]
