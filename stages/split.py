"""Split the pairs into training, validation and test sets."""

from dragoman.pipeline.split import run_split_stage

if __name__ == "__main__":
    run_split_stage()
