"""Put finished runs on the results pages: `python -m experiments.publish results/RUN ...`."""

from experiments.lib.publishing import main

if __name__ == "__main__":
    main()
