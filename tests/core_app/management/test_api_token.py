import pytest
from django.core.management import CommandError, call_command

from core_app.models import ApiToken
from core_app.models.tokens import digest


def test_api_token_prints_a_new_token_and_nothing_else(world, capsys):
    call_command("api_token", "student")
    [token] = capsys.readouterr().out.splitlines()
    assert ApiToken.objects.get(digest=digest(token)).person == world.student


@pytest.mark.parametrize(("username", "cause"), [("nobody", "Nobody has"), ("pi", "deactivated")])
def test_an_unknown_or_deactivated_person_gets_no_token(world, username, cause):
    world.pi.is_active = False
    world.pi.save()
    with pytest.raises(CommandError, match=cause):
        call_command("api_token", username)
    assert not ApiToken.objects.exists()
