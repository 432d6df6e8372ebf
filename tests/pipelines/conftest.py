import pytest
from support.core import engine_of


@pytest.fixture
def engine_for(request):
    """Gives a profile's engine. Any but `builtin` skips the test, unless the voices are real."""

    def engine(profile):
        if profile == "builtin":
            return engine_of(profile)
        request.getfixturevalue("real_voices")
        return engine_of(profile, request.getfixturevalue("models_dir"))

    return engine
