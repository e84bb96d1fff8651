"""Which removals, of people or of a group's members, await a sysadmin's confirmation."""

from datetime import datetime, timedelta

from core_app.models import Act, Decision, DirectorySync, Project
from core_app.models.people import DIRECTORY

from .notes import Note, stored_notes

TENTH = 10
WINDOW = timedelta(hours=24)  # a mistake can reach the directory slowly, over many syncs


class RemovalLimit:
    def __init__(self, now: datetime) -> None:
        self._unconfirmed = Decision.objects.filter(
            actor=None, reason=DIRECTORY, at__gt=now - WINDOW
        )
        self._waiting = {_key(note) for note in stored_notes(DirectorySync.current().held)}

    def holds(
        self, removals: list[Note], size: int, project: Project | None = None
    ) -> dict[str, Note]:
        """Those that wait, by their entry's id. One that already waits goes on waiting.

        They are removals from the `size` members of the project, or else from that many people.
        """
        if not removals:
            return {}
        act = Act.MEMBER_REMOVED if project else Act.DEACTIVATED
        earlier = self._unconfirmed.filter(act=act, project=project).count()
        too_many = (earlier + len(removals)) * TENTH > earlier + size
        return {note.id: note for note in removals if too_many or _key(note) in self._waiting}


def _key(note: Note) -> tuple[str, str, str]:
    return note.code, note.id, note.value
