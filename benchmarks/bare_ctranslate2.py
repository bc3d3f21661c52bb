"""The shortest script that translates with a model's export, with a batch on each core.

    python benchmarks/bare_ctranslate2.py MODEL_DIRECTORY INPUT OUTPUT BEAM_SIZE THREAD_COUNT

It does not import Dragoman, and supports only an untagged model with a shared vocabulary.
"""

import sys
from pathlib import Path

import ctranslate2
from tokenizers import Tokenizer

EOS_ID = 2
MAX_OUTPUT_TOKENS = 128  # the default of 256 exceeds the positions of the export

model, input_path, output_path, beam_size, thread_count = sys.argv[1:]
tokenizer = Tokenizer.from_file(f"{model}/tokenizer/tokenizer.json")
translator = ctranslate2.Translator(
    f"{model}/inference/ctranslate2", inter_threads=int(thread_count), intra_threads=1
)
encodings = tokenizer.encode_batch_fast(Path(input_path).read_text("utf-8").splitlines())
sources = [list(map(str, [*encoding.ids, EOS_ID])) for encoding in encodings]
results = translator.translate_batch(
    sources, beam_size=int(beam_size), max_batch_size=64, max_decoding_length=MAX_OUTPUT_TOKENS
)
texts = tokenizer.decode_batch([list(map(int, result.hypotheses[0])) for result in results])
Path(output_path).write_text("".join(f"{text}\n" for text in texts), "utf-8")
