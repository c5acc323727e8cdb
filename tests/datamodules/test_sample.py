from lit_pretrain.datamodules import Sample


def test_the_splits_are_balanced_and_disjoint():
    data = Sample()
    splits = [data.split(name) for name in ("train", "val", "test")]
    assert [split.labels.bincount().tolist() for split in splits] == [
        [n] * 10 for n in (300, 50, 150)
    ]
    assert len({row for split in splits for row in split.rows.tolist()}) == 5000
    assert set(data.split("unlabelled").rows.tolist()) == set(splits[0].rows.tolist())
    assert data.dims == (1, 28, 28)
    assert list(map(float, splits[1].inputs().aminmax())) == [0, 1]
