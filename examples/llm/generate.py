"""Continues a prompt greedily: wavetank run -- python examples/llm/generate.py"""

import argparse
import itertools
import statistics
import sys
import time

from transformers import AutoTokenizer

from decoder import Decoder, locate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a Hugging Face name or a folder"
    )
    parser.add_argument("--prompt", default="The capital of France is")
    parser.add_argument("--tokens", type=int, default=16, help="how many to generate")
    options = parser.parse_args()
    try:
        folder = locate(options.model)
        decoder, tokenizer = Decoder(folder), AutoTokenizer.from_pretrained(folder)
    except (OSError, ValueError) as error:
        sys.exit(f"cannot load {options.model}: {error}")
    tokens, times = tokenizer.encode(options.prompt), []
    if not tokens or options.tokens < 1:
        parser.error("the prompt and the continuation each need at least one token")
    for token in itertools.islice(decoder.greedy(list(tokens)), options.tokens):
        tokens.append(token)
        times.append(time.perf_counter())
    print(tokenizer.decode(tokens))
    if len(times) > 1:
        # The median leaves out the steps that compile kernels.
        step = statistics.median(after - before for before, after in itertools.pairwise(times))
        print(f"{1 / step:.1f} tokens per second", file=sys.stderr)


if __name__ == "__main__":
    main()
