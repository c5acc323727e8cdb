import argparse

from lit_pretrain import configs
from lit_pretrain.cli.summaries import SUMMARIES


def run(command: str, arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog=f"lit-pretrain {command}", description=SUMMARIES[command])
    parser.add_argument("name", nargs="?")
    if name := parser.parse_args(arguments).name:
        print(configs.find(name).read_text(encoding="utf-8"), end="")
        return
    for name, path in configs.shipped().items():
        print(f"{name:22}{configs.summary(path)}")
