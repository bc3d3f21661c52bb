"""Read, normalize and filter the sentence pairs."""

from dragoman.pipeline.normalize import run_normalize_stage

if __name__ == "__main__":
    run_normalize_stage()
