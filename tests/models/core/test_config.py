"""A renamed setting keeps its released name."""

import pytest

from nextstop.models import MODELS, SAMPLERS, SettingError

RENAMED = [
    (config, released, name)
    for config in (*MODELS.values(), *SAMPLERS.values())
    for released, name in config.aliases.items()
]


@pytest.mark.parametrize(("config", "released", "name"), RENAMED)
def test_either_name_sets_it_and_the_released_one_is_fingerprinted(config, released, name):
    default = getattr(config(), name)
    value = default + 1 if isinstance(default, int) else default / 2
    old, new = config(**{released: value}), config(**{name: value})
    assert old == new
    assert getattr(new, released) == getattr(old, name) == value
    assert new.changes() == {released: value}
    assert new.table()[name] == value


@pytest.mark.parametrize(("config", "released", "name"), RENAMED)
def test_a_message_names_the_setting_as_it_is_called_today(config, released, name):
    with pytest.raises(SettingError, match=f"^{name} must be"):
        config(**{released: -1})
