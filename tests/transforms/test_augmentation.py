import pytest
import torch

from lit_pretrain.errors import ConfigError
from lit_pretrain.modules import Augmentation
from lit_pretrain.noise import Noise


def offsets(augmentation):
    """Where a spot 6 pixels right of the centre of a 21×41 image lands, as complex numbers."""
    images = torch.zeros(200, 1, 21, 41)
    images[..., 9:12, 25:28] = 1
    mass = augmentation(images, Noise(0))[:, 0]
    places = torch.arange(-20, 21) + 1j * torch.arange(-10, 11)[:, None]
    return (mass * places).sum((1, 2)) / mass.sum((1, 2))


def test_by_default_nothing_changes():
    images = torch.rand(4, 3, 17, 23)
    torch.testing.assert_close(Augmentation()(images, Noise(0)), images)


@pytest.mark.parametrize(
    "amount", [{"rotation": 20}, {"scale": 0.2}, {"shear": 20}, {"shift": 0.2}]
)
def test_each_image_gets_its_own_distortion(amount):
    copies = torch.rand(1, 3, 7, 9).expand(8, -1, -1, -1)
    assert len(Augmentation(**amount)(copies, Noise(0)).unique(dim=0)) == 8


def test_rotation_is_in_degrees_and_rigid_on_an_oblong_image():
    landed = offsets(Augmentation(rotation=40))
    torch.testing.assert_close(landed.abs(), torch.full((200,), 6.0), atol=0.1, rtol=0)
    assert list(map(float, landed.angle().rad2deg().aminmax())) == pytest.approx([-40, 40], abs=2)


def test_shift_and_scale_are_fractions():
    moved = offsets(Augmentation(shift=0.2)) - 6
    assert float(moved.real.abs().max()) == pytest.approx(0.2 * 41, abs=0.3)
    assert float(moved.imag.abs().max()) == pytest.approx(0.2 * 21, abs=0.3)
    sizes = offsets(Augmentation(scale=0.5)).real / 6
    assert list(map(float, sizes.aminmax())) == pytest.approx([0.5, 1.5], abs=0.05)


def test_about_half_of_the_images_are_mirrored():
    landed = offsets(Augmentation(flip=True)).real.round()
    assert landed.unique().tolist() == [-6, 6]
    assert 70 < (landed < 0).sum() < 130


@pytest.mark.parametrize("amount", [{"scale": 1.1}, {"shift": 2}, {"shear": 90}])
def test_an_amount_out_of_range_is_refused(amount):
    with pytest.raises(ConfigError, match=next(iter(amount))):
        Augmentation(**amount)


def test_colour_changes_each_image_by_its_own_amounts():
    images = torch.tensor([0.2, 0.4, 0.6]).view(1, 3, 1, 1).expand(200, 3, 2, 2)
    changed = Augmentation(colour=0.2)(images, Noise(0))
    brightness = changed.mean((1, 2, 3)) / 0.4
    assert 0.8 <= brightness.min() < 0.82 and 1.18 < brightness.max() <= 1.2
    spread = (changed[:, 2, 0, 0] - changed[:, 0, 0, 0]) / (0.4 * brightness)
    assert 0.8**2 <= spread.min() < 0.8 and 1.2 < spread.max() <= 1.2**2


def test_a_warp_moves_each_pixel_smoothly_and_at_most_so_far():
    columns = torch.linspace(0, 1, 41).expand(50, 1, 30, 41)
    moves = (Augmentation(warp=0.1)(columns, Noise(0)) - columns) * 40 / 41
    assert 0.08 < moves.abs().max() <= 0.1 and moves.std(0).min() > 0.01
    assert max(moves.diff(dim=axis).abs().max() for axis in (-1, -2)) < 0.025


def test_a_cutout_is_one_square_in_the_images_mean_colour():
    images = torch.rand(200, 3, 20, 20)
    cut = Augmentation(cutout=0.3)(images, Noise(0))
    is_hidden = (cut - images.mean((2, 3), keepdim=True)).abs().amax(1) < 1e-5
    rows, columns = is_hidden.any(2).sum(1), is_hidden.any(1).sum(1)
    assert torch.equal(is_hidden.sum((1, 2)), rows * columns)
    assert (rows.min(), rows.max(), columns.max()) == (3, 6, 6)
    assert (cut - images).abs().amax(1)[~is_hidden].max() < 1e-4
