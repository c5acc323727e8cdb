"""The scores in `best/metrics.json` besides the errors."""

import torch

from lit_pretrain import training
from lit_pretrain.modules import Classifier, torch_metrics
from lit_pretrain.runs.checkpoint import from_checkpoint
from lit_pretrain.study.analysis.findings import Findings
from lit_pretrain.study.execution.store import Store


def other_scores(findings: Findings, store: Store) -> dict[str, float]:
    """The usual metrics and the recipe's own, on the answers that stand for the best model."""
    results, best = findings.standing_results, findings.best_result()
    if best is None or not results:
        return {}
    networks = [from_checkpoint(store.weights(r.stage.key, "best")).eval() for r in results]
    module = best.stage.config.build()[0]
    found: dict[str, float] = {}
    for split in ("val", "test"):
        parts = []
        for result, network in zip(results, networks, strict=True):
            examples = findings.data_of(result).split(split)
            scores = training.scores(network, examples).float()
            parts.append((scores, network.logits_from(scores), examples.labels))
        scores, logits, labels = map(torch.cat, zip(*parts, strict=True))
        own = module.metrics if isinstance(module, Classifier) else {}
        values = {} if networks[0].regression else torch_metrics.usual(scores, logits, labels)
        values |= torch_metrics.computed(own, scores, logits, labels)
        found |= {f"{split}_{name}": float(f"{value:.7g}") for name, value in values.items()}
    return found
