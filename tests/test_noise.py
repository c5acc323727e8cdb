import os
import subprocess
import sys

import pytest
import torch

from lit_pretrain.noise import Noise, derive_seed

LIKE = torch.empty(5, 7)
MANY = torch.empty(200_000, dtype=torch.float64)
DRAWS = {
    "uniform": Noise.uniform,
    "normal": Noise.normal,
    "mask": lambda noise, like: noise.dropout_mask(like, 0.5),
}
every_draw = pytest.mark.parametrize("draw", DRAWS.values(), ids=DRAWS)


def test_a_derived_seed_depends_on_every_part_and_on_their_order():
    parts = [(1, 2), (2, 1), (12,), (1, "2"), (1, 2, 0), (1, 3), ("a", "bc"), ("ab", "c")]
    assert len({derive_seed(*some) for some in parts}) == len(parts)


def test_a_derived_seed_is_the_same_in_another_process():
    code = "from lit_pretrain.noise import derive_seed; print(derive_seed(3, 'h1'))"
    environment = os.environ | {"PYTHONHASHSEED": "1"}
    printed = subprocess.check_output([sys.executable, "-c", code], env=environment)
    assert int(printed) == derive_seed(3, "h1")


@every_draw
def test_the_seed_decides_the_draws(draw):
    assert torch.equal(draw(Noise(1), LIKE), draw(Noise(1), LIKE))
    assert not torch.equal(draw(Noise(1), LIKE), draw(Noise(2), LIKE))


@every_draw
def test_successive_draws_differ(draw):
    noise = Noise(1)
    assert not torch.equal(draw(noise, LIKE), draw(noise, LIKE))


@every_draw
def test_the_global_generator_is_untouched(draw):
    before = torch.get_rng_state()
    draw(Noise(1).fork("a").at(3), LIKE)
    assert torch.equal(torch.get_rng_state(), before)


def test_a_steps_draws_do_not_depend_on_earlier_steps():
    used = Noise(1)
    earlier = used.at(4).normal(LIKE)
    assert torch.equal(used.at(5).normal(LIKE), Noise(1).at(5).normal(LIKE))
    assert not torch.equal(used.at(5).normal(LIKE), earlier)


def test_forks_are_uncorrelated_with_each_other_and_with_their_parent():
    streams = [Noise(1), Noise(1).fork("a"), Noise(1).fork("b"), Noise(2).fork("a")]
    correlation = torch.stack([noise.normal(MANY) for noise in streams]).corrcoef()
    assert (correlation - torch.eye(4)).abs().max() < 0.01


def test_forks_of_neighbouring_seeds_share_no_steps():
    draws = {
        Noise(seed).fork("a").at(step).uniform(LIKE.double()).sum().item()
        for seed in range(4)
        for step in range(4)
    }
    assert len(draws) == 16


@pytest.mark.parametrize(
    ("draw", "mean", "variance"), [(Noise.uniform, 1 / 2, 1 / 12), (Noise.normal, 0, 1)]
)
def test_moments(draw, mean, variance):
    values = draw(Noise(0), MANY)
    assert values.mean().item() == pytest.approx(mean, abs=0.01)
    assert values.var().item() == pytest.approx(variance, rel=0.01)


def test_a_dropout_mask_drops_with_the_given_probability_and_rescales_the_rest():
    mask = Noise(0).dropout_mask(MANY, 0.2)
    assert mask.unique().tolist() == [0, 1.25]
    assert (mask == 0).double().mean().item() == pytest.approx(0.2, abs=0.004)


@every_draw
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64, torch.bfloat16])
@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
def test_a_draw_has_the_shape_type_and_layout_of_its_partner(draw, dtype, layout):
    like = torch.ones(2, 3, 4, 5, dtype=dtype).to(memory_format=layout)
    drawn = draw(Noise(0), like)
    expected = torch.float32 if (draw, dtype) == (Noise.uniform, torch.bfloat16) else dtype
    assert (drawn.shape, drawn.dtype, drawn.stride()) == (like.shape, expected, like.stride())
    assert (like == 1).all()


@every_draw
@pytest.mark.parametrize("shape", [(1, 3), (5, 7), (2, 3, 4), (2, 3, 4, 5)])
def test_each_replica_draws_what_it_would_have_alone(draw, shape):
    def two_draws(seeds, like):
        noise = Noise(seeds).fork("a").at(9)
        return torch.stack([draw(noise, like), draw(noise, like)], dim=-1)

    alone = torch.stack([two_draws(seed, torch.empty(shape)) for seed in (4, 5, 6)])
    assert torch.equal(two_draws([4, 5, 6], torch.empty(3, *shape)), alone)


def test_a_replica_axis_of_the_wrong_length_is_refused():
    with pytest.raises(ValueError):
        Noise([1, 2]).uniform(torch.empty(3, 4))


def test_rare_events_keep_their_rate_in_half_precision():
    draws = Noise(0).uniform(torch.empty(10**6, dtype=torch.bfloat16))
    assert 60 < (draws < 1e-4).sum() < 140


@pytest.mark.parametrize("chance", [0.0, 1e-4, 0.003, 0.3, 1.0])
def test_a_large_batch_of_coins_has_its_chance_and_independent_units(chance):
    noise, chances = Noise(0), torch.full((67, 499), chance)
    heads = torch.cat([noise.coins(chances).sum(1) for _ in range(150)]).double()
    variance = 499 * chance * (1 - chance)
    assert abs(heads.mean() - 499 * chance) <= 4 * (variance / len(heads)) ** 0.5
    assert heads.var() == pytest.approx(variance, rel=0.2)


@pytest.mark.parametrize("shape", [(5, 7), (67, 499)])
def test_each_replica_tosses_the_coins_that_it_would_have_alone(shape):
    chances = Noise(0).uniform(torch.empty(3, *shape))
    alone = [Noise(seed).coins(own) for seed, own in zip((4, 5, 6), chances, strict=True)]
    assert torch.equal(Noise([4, 5, 6]).coins(chances), torch.stack(alone))


@pytest.mark.parametrize("examples", [128, 1000])
def test_a_rare_units_count_varies_little_more_than_that_of_independent_examples(examples):
    noise, chances = Noise(0), torch.full((examples, 784), 5e-4)
    counts = torch.cat([noise.coins(chances).sum(0) for _ in range(20)])
    assert counts.var() < 1.6 * examples * 5e-4
