import pytest

from pleura.errors import UsageError
from pleura.recipes.registry import make_recipe, make_recipes, recipe_names, recipe_type


@pytest.mark.parametrize("name", recipe_names())
def test_every_recipe_describes_its_settings_and_names_its_features(name):
    kind = recipe_type(name)
    assert all(field.description for field in kind.model_fields.values())
    names = kind().feature_names()
    assert len(set(names)) == len(names)
    assert len(kind().row_shape()) == (1 if names else 3)


def test_a_recipes_own_settings_win_over_shared_ones():
    own = "dtcwt-lda:features=auto,overlay_regions=1,2,3,4;5,6,7,8"
    recipes = make_recipes(["dtcwt-lda", own], {"features": "9", "levels": "2"})
    assert [(recipe.features, recipe.levels) for recipe in recipes.values()] == [
        (9, 2),
        ("auto", 2),
    ]
    assert recipes[own].overlay_regions == ((1, 2, 3, 4), (5, 6, 7, 8))


def test_only_extraction_settings_key_the_cache():
    def key(**settings):
        return make_recipe("dtcwt-lda", settings).extraction_settings()

    assert key() == key(features=3, priors="empirical", bins=5, max_features=9)
    assert key() != key(frames=3)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("wavelets", {}, "Choose from: .*dtcwt-lda"),
        ("dtcwt-lda", {"level": 2}, "no setting 'level'"),
        ("dtcwt-lda", {"levels": "many"}, "levels: "),
        ("dtcwt-lda", {"margin": 300}, "pixels a side"),
        ("dtcwt-lda:frames", {}, "key=value"),
    ],
)
def test_wrong_settings_are_wrong_usage(name, settings, message):
    with pytest.raises(UsageError, match=message):
        make_recipe(name, settings)
