from lit_pretrain.cli.printing import print_result
from lit_pretrain.cli.summaries import SUMMARIES
from lit_pretrain.settings.parser import config_name, stage_parser
from lit_pretrain.training.fit import fit


def run(command: str, arguments: list[str]) -> None:
    parser = stage_parser(command, SUMMARIES[command])
    print_result(fit(parser, parser.read(arguments), config_name(arguments) or "fit"))
