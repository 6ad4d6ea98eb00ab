import asyncio
import threading

import pytest

from minitir.lsp.documents import Document
from minitir.lsp.session import Session


@pytest.mark.asyncio
async def test_an_edit_during_a_check_that_crashes_is_still_checked(tmp_path):
    told, has_begun, was_edited = asyncio.Queue(), threading.Event(), threading.Event()
    session = Session(lambda _, revision: told.put_nowait(revision.text), lambda _, error: told.put_nowait(str(error)))
    document = Document((tmp_path / "kernel.py").as_uri(), "old", 1)

    def crash(text, unsaved, is_wanted):
        del document.draft.check
        has_begun.set()
        was_edited.wait(120)
        raise RuntimeError("crashed")

    document.draft.check = crash
    session.edited(document)
    await asyncio.to_thread(has_begun.wait, 120)
    document.text = "new"
    session.edited(document)
    was_edited.set()
    assert [await asyncio.wait_for(told.get(), 120) for _ in range(2)] == ["crashed", "new"]
    session.stop()


@pytest.mark.asyncio
async def test_an_edit_ends_the_check_of_the_text_before_it(tmp_path):
    told, has_begun, was_edited, wishes = asyncio.Queue(), threading.Event(), threading.Event(), []
    session = Session(lambda _, revision: told.put_nowait(revision.text), lambda _, error: told.put_nowait(str(error)))
    document = Document((tmp_path / "kernel.py").as_uri(), "old", 1)

    def slow_check(text, unsaved, is_wanted):
        del document.draft.check
        wishes.append(is_wanted())
        has_begun.set()
        was_edited.wait(120)
        wishes.append(is_wanted())
        return document.draft.check(text, unsaved)

    document.draft.check = slow_check
    session.edited(document)
    await asyncio.to_thread(has_begun.wait, 120)
    document.text = "new"
    session.edited(document)
    was_edited.set()
    assert await asyncio.wait_for(told.get(), 120) == "new"
    assert wishes == [True, False]
    session.stop()


@pytest.mark.asyncio
async def test_a_question_that_an_edit_outdates_while_it_waits_is_not_worked_on(tmp_path):
    session = Session(lambda *_: None, lambda *_: None)
    document = Document((tmp_path / "kernel.py").as_uri(), "old", 1)
    has_begun, was_edited, asked = threading.Event(), threading.Event(), []

    def slow_question(_, revision):
        asked.append(revision.text)
        has_begun.set()
        return was_edited.wait(120)

    session.edited(document)
    answers = asyncio.gather(*(session.answer(document.uri, slow_question) for _ in range(2)))
    await asyncio.to_thread(has_begun.wait, 120)
    document.text = "new"
    session.edited(document)
    was_edited.set()
    assert await answers == [None, None]
    assert asked == ["old"]
    session.stop()


@pytest.mark.asyncio
async def test_a_question_goes_before_the_check_of_another_document(tmp_path):
    told, has_begun, was_asked = asyncio.Queue(), threading.Event(), threading.Event()
    session = Session(lambda _, revision: told.put_nowait(revision.text), lambda _, error: told.put_nowait(str(error)))
    asked, other = (Document((tmp_path / f"{name}.py").as_uri(), name, 1) for name in ("asked", "other"))
    wishes = []

    def slow_check(text, unsaved, is_wanted):
        del other.draft.check
        has_begun.set()
        was_asked.wait(120)
        wishes.append(is_wanted())

    other.draft.check = slow_check
    session.edited(other)
    session.edited(asked)
    await asyncio.to_thread(has_begun.wait, 120)
    answer = asyncio.create_task(session.answer(asked.uri, lambda _, revision: revision.text))
    for _ in range(3):  # Enough turns of the loop to queue it.
        await asyncio.sleep(0)
    was_asked.set()
    assert (await answer, wishes) == ("asked", [False])
    assert [await asyncio.wait_for(told.get(), 120) for _ in range(2)] == ["asked", "other"]
    session.stop()
