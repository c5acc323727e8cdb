from lit_pretrain.cli.summaries import SUMMARIES
from lit_pretrain.study import compare, read_study


def run(command: str, arguments: list[str]) -> None:
    compare(*read_study(arguments, command, SUMMARIES[command]))
