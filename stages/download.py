"""Download or copy the corpus files and the data of the parent models."""

from dragoman.pipeline.download import run_download_stage

if __name__ == "__main__":
    run_download_stage()
