"""Embeds sentences with all-MiniLM-L6-v2, from its ONNX file, and prints how alike they are.

python minilm.py "A cat sits on the mat." "A kitten is on a rug." "Shares fell today."
"""

import argparse
from typing import Any

import assay
import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from transformers import PreTrainedTokenizerFast

MODEL = "Xenova/all-MiniLM-L6-v2"
TOKENS = 128


def model_file() -> str:
    return str(hf_hub_download(MODEL, "onnx/model.onnx"))


def inputs_for(sentence: str) -> dict[str, NDArray[np.int64]]:
    tokenizer = PreTrainedTokenizerFast(tokenizer_file=hf_hub_download(MODEL, "tokenizer.json"))
    ids = tokenizer(sentence, truncation=True, max_length=TOKENS)["input_ids"]
    padded = np.array([ids + [0] * (TOKENS - len(ids))])
    mask = (np.arange(TOKENS) < len(ids))[None].astype(np.int64)
    return {"input_ids": padded, "attention_mask": mask, "token_type_ids": 0 * mask}


def embedded(program: assay.Program, sentence: str) -> Any:
    inputs = inputs_for(sentence)
    mean = program(**inputs)["last_hidden_state"][inputs["attention_mask"] == 1].mean(0)
    return mean / np.linalg.norm(mean)


def main() -> None:
    parser = argparse.ArgumentParser(description="Embeds sentences, and prints how alike they are.")
    parser.add_argument("sentences", nargs="+")
    parser.add_argument("--check", action="store_true", help="every step, on the first sentence")
    options = parser.parse_args()
    if options.check:
        print(assay.testing.assert_correct(model_file(), inputs=inputs_for(options.sentences[0])))
    program = assay.compile(model_file(), dims={"batch_size": 1, "sequence_length": TOKENS})
    vectors = np.array([embedded(program, sentence) for sentence in options.sentences])
    print(np.round(vectors @ vectors.T, 3))


if __name__ == "__main__":
    main()
