"""The progress bar, Cancel button and message line through which a panel runs its tasks."""

from collections.abc import Callable
from typing import Any

import qt

from medseg_attention.errors import Cancelled, MedSegError, explain

from . import Controls
from .Worker import Task

_POLL_MS = 25
ERROR_STYLE = "padding: 4px; border-left: 3px solid #d04040;"
WARNING_STYLE = "padding: 4px; border-left: 3px solid #e0a010;"


class Status:
    """Follows one task at a time."""

    def __init__(self, changed: Callable[[], None] = lambda: None, cancelText: str = "Cancel") -> None:
        """`changed` is called whenever a task starts or ends."""
        self._changed = changed
        self._task: Task | None = None
        self._then: Callable[[Any], Any] = lambda value: None
        self.widget = qt.QWidget()
        self.bar = qt.QProgressBar()
        self.cancelButton = Controls.button(cancelText, "Stop the work now.", self.cancel)
        self.message = Controls.note()
        layout = qt.QVBoxLayout(self.widget)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addLayout(Controls.row(self.bar, self.cancelButton))
        layout.addWidget(self.message)
        self.bar.visible = self.cancelButton.visible = False
        self._timer = qt.QTimer()
        self._timer.interval = _POLL_MS
        self._timer.connect("timeout()", self._poll)

    @property
    def busy(self) -> bool:
        """Whether a task is running."""
        return self._task is not None

    def say(self, text: str, style: str = "") -> None:
        """Show a message."""
        self.message.styleSheet = style
        Controls.say(self.message, text)

    def guarded(self, action: Callable[[], Any]) -> Callable[[], None]:
        """Return a slot that shows an action's failure instead of leaving it in the log."""

        def slot() -> None:
            try:
                action()
            except Cancelled:
                self.say("Stopped.")
            except (MedSegError, OSError, MemoryError) as error:
                self.say(explain(error), ERROR_STYLE)

        return slot

    def follow(self, task: Task, then: Callable[[Any], Any]) -> None:
        """Show a task's progress, and pass its value to `then` once it succeeds."""
        self._task, self._then = task, then
        self.bar.value = 0
        self.bar.visible = self.cancelButton.visible = True
        self.say("")
        self._timer.start()
        self._changed()

    def cancel(self) -> None:
        """Stop the running task's worker."""
        if self._task:
            self._task.worker.stop()
            self._poll()

    def _poll(self) -> None:
        task = self._task
        if task is None:
            return
        try:
            task.poll()
        finally:
            self.bar.value = round(100 * task.fraction)
            self.bar.format = f"{task.step.capitalize()}, %p%"
            if task.done:
                self._timer.stop()
                self._task = None
                self.bar.visible = self.cancelButton.visible = False
                self._changed()
        if task.done:
            self.guarded(lambda: self._then(task.wait()))()
