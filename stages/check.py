"""Validate params.yaml and fingerprint the code of each later stage."""

from dragoman.pipeline.check import run_check_stage

if __name__ == "__main__":
    run_check_stage()
