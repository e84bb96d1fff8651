"""Made-up addresses, in the form that each service gives."""

from core_app.chat import delivery

KEY = "s3cretkey0s3cretkey0s3cret"
TRIGGER = "workflows/0a1b2c/triggers/manual/paths/invoke"
QUERY = f"sp=%2Ftriggers%2Fmanual%2Frun&sv=1.0&sig={KEY}-_A"
ADDRESSES = {
    "slack": f"https://hooks.slack.com/services/T0123/B0456/{KEY}",
    "teams": f"https://prod-7.westus.logic.azure.com:443/{TRIGGER}?api-version=2016-06-01&{QUERY}",
    "mattermost": f"https://chat.example.org/hooks/{KEY}",
    "discord": f"https://discord.com/api/webhooks/1234/{KEY}_-A",
    "telegram": f"tgram://1234:{KEY}/-100567",
    "json": f"jsons://example.org/{KEY}",
}


def deliver():
    """One pass of the worker, without its threads."""
    for pk in delivery.claim_due():
        delivery.take_turn(pk)
