"""The subcommands, and what each does."""

SUMMARIES = {
    "fit": "Pretrain, fine-tune or probe one model.",
    "validate": "Score a finished run on its validation data.",
    "test": "Score a finished run on its test data.",
    "compare": "Set pretraining against fair controls. With no options: the demo.",
    "trial": "Pretrain and fine-tune one method of a study, for a sweep.",
    "predict": "Write a finished run's answers, or its features, for new files.",
    "suggest": "Choose which examples to label next.",
    "export": "Write a finished run's model as .onnx, .pt2 or .safetensors.",
    "sample": "Draw new examples from a pretrained run.",
    "likelihood": "Give the log-likelihood of data under a pretrained run's bottom layer.",
    "configs": "List the shipped configs, or print one to start from.",
}
