"""Train the tokenizer on the training pairs and encode the corpus."""

from dragoman.pipeline.bpe import run_bpe_stage

if __name__ == "__main__":
    run_bpe_stage()
