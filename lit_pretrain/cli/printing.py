"""Scores, and what became of a `fit`, for the terminal."""

from lit_pretrain.training.fit import FitResult


def print_result(result: FitResult) -> None:
    if result.outcome == "helped":
        return
    print_scores(result.metrics)
    print(
        {
            "finished": f"The run is in {result.folder}",
            "resumed": f"Resumed and finished. The run is in {result.folder}",
            "complete": f"The run in {result.folder} is already complete.",
            "tried": "A few batches ran without a fault. Nothing was saved.",
        }[result.outcome]
    )
    if result.note:
        print(result.note)


def print_scores(scores: dict[str, float]) -> None:
    for name, value in scores.items():
        is_share = name in ("val_error", "test_error")
        print(f"{name}: {value:.7g}" + (f" ({value:.2%})" if is_share else ""))
