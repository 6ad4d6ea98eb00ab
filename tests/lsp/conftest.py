"""A real client, on the standard streams of a real server."""

import asyncio
import sys

import pytest_asyncio
from lsprotocol import types
from pytest_lsp import ClientServerConfig, client_capabilities

PATIENCE = 120  # Seconds. Only a broken server takes that long.


class Editor:
    """What a test does, in the words of someone who types."""

    def __init__(self, client):
        self.client = client
        self.texts, self.versions = {}, {}
        self.published = []
        client.protocol.fm.features[types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS] = self.published.append

    def start_with(self, uri, text):
        self.texts[uri], self.versions[uri] = text, self.versions.get(uri, 0) + 1
        item = types.TextDocumentItem(uri, "python", self.versions[uri], text)
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))

    async def open(self, uri, text):
        self.start_with(uri, text)
        return await self.diagnostics(uri)

    def close(self, uri):
        del self.texts[uri]
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(types.TextDocumentIdentifier(uri)))

    def replace(self, uri, old, new):
        text = self.texts[uri]
        start = text.index(old)
        place = types.Range(self.position(uri, start), self.position(uri, start + len(old)))
        self.texts[uri], self.versions[uri] = text.replace(old, new, 1), self.versions[uri] + 1
        name = types.VersionedTextDocumentIdentifier(self.versions[uri], uri)
        change = types.TextDocumentContentChangePartial(place, new)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(name, [change]))

    async def diagnostics(self, uri, until=lambda diagnostics: True):
        """The latest for the text as it is now, once they satisfy `until`."""

        async def wait():
            while True:
                latest = next((each for each in reversed(self.published) if each.uri == uri), None)
                version = self.versions[uri] if uri in self.texts else None
                if latest and latest.version == version and until(list(latest.diagnostics)):
                    return list(latest.diagnostics)
                await asyncio.sleep(0.01)

        return await asyncio.wait_for(wait(), PATIENCE)

    def position(self, uri, offset):
        before = self.texts[uri][:offset]
        return types.Position(before.count("\n"), len(before.rpartition("\n")[2].encode("utf-16-le")) // 2)

    def offset(self, uri, position):
        lines = self.texts[uri].split("\n")
        before = lines[position.line].encode("utf-16-le")[: 2 * position.character].decode("utf-16-le")
        return sum(len(line) + 1 for line in lines[: position.line]) + len(before)

    def at(self, uri, marked):
        """The arguments of a request at the `|` of `marked`."""
        offset = self.texts[uri].index(marked.replace("|", "")) + marked.index("|")
        return types.TextDocumentIdentifier(uri), self.position(uri, offset)

    def whole(self, uri):
        return types.Range(types.Position(0, 0), self.position(uri, len(self.texts[uri])))

    def covered(self, uri, place):
        return self.texts[uri][self.offset(uri, place.start) : self.offset(uri, place.end)]

    def edited(self, uri, edits):
        text = self.texts[uri]
        for edit in sorted(edits, key=lambda edit: edit.range.start, reverse=True):
            text = text[: self.offset(uri, edit.range.start)] + edit.new_text + text[self.offset(uri, edit.range.end) :]
        return text

    async def actions(self, uri, place=None, only=None):
        """The text that each would leave, by title."""
        context = types.CodeActionContext([], only)
        params = types.CodeActionParams(types.TextDocumentIdentifier(uri), place or self.whole(uri), context)
        texts = {}
        for action in await self.client.text_document_code_action_async(params):
            edits = action.edit.changes[uri] if action.edit.changes else action.edit.document_changes[0].edits
            texts[action.title] = self.edited(uri, edits)
        return texts


async def _launched(capabilities, options=None):
    client = await ClientServerConfig([sys.executable, "-m", "minitir", "server"]).start()
    editor = Editor(client)
    params = types.InitializeParams(capabilities, initialization_options=options)
    editor.capabilities = (await client.initialize_session(params)).capabilities
    return editor


async def _ended(editor):
    await editor.client.shutdown_session()
    await editor.client.stop()
    assert editor.client._server.returncode == 0
    assert [message.message for message in editor.client.messages] == []


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared_editor():
    editor = await _launched(client_capabilities("visual-studio-code"), {"fixOnSave": True})
    yield editor
    await _ended(editor)


@pytest_asyncio.fixture(loop_scope="module")
async def editor(shared_editor):
    """One server serves a whole module, as it would a day's work."""
    yield shared_editor
    for uri in list(shared_editor.texts):
        shared_editor.close(uri)


@pytest_asyncio.fixture(loop_scope="module")
async def launch():
    """Starts a server of its own, for a client with these capabilities."""
    editors = []

    async def launched(capabilities):
        editors.append(await _launched(capabilities))
        return editors[-1]

    yield launched
    for each in editors:
        await _ended(each)
