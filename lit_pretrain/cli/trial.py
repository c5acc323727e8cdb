from lit_pretrain.cli.printing import print_result
from lit_pretrain.cli.summaries import SUMMARIES
from lit_pretrain.study import read_study
from lit_pretrain.study.trial import trial


def run(command: str, arguments: list[str]) -> None:
    print_result(trial(*read_study(arguments, command, SUMMARIES[command])))
