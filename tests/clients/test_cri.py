"""Answers that the sandbox's containerd, which other tests ask, does not give."""

import asyncio
import socket
import threading

import pytest
from grpclib.const import Cardinality, Handler, Status
from grpclib.exceptions import GRPCError
from grpclib.server import Server

from osdc.clients.cri import ContainerRuntime, CriError, Encoded

IMAGES, PULL = "ImageService/ListImages", "ImageService/PullImage"
CONTAINERS, PODS = "RuntimeService/ListContainers", "RuntimeService/ListPodSandbox"


def field(number, content):
    return bytes([number << 3 | 2, len(content)]) + content


class Scripted(dict):
    """By method: the bytes of an answer, an error, or None for silence."""

    def __mapping__(self):
        def handler(method):
            async def answer(stream):
                self.asked = await stream.recv_message()
                if self[method] is None:
                    await asyncio.Event().wait()
                if isinstance(self[method], Exception):
                    raise self[method]
                await stream.send_message(self[method])

            return Handler(answer, Cardinality.UNARY_UNARY, bytes, bytes)

        return {f"/runtime.v1.{m}": handler(m) for m in (IMAGES, PULL, CONTAINERS, PODS)}


@pytest.fixture
def answers(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # A socket's path must be short.
    scripted, done = Scripted(), threading.Event()

    async def serve():
        async with Server([scripted], codec=Encoded()) as server:
            await server.start(sock=listener)
            await asyncio.to_thread(done.wait)

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("socket")
        listener.listen()
        thread = threading.Thread(target=asyncio.run, args=[serve()], daemon=True)
        thread.start()
        yield scripted
        done.set()
        thread.join()


def test_images_in_use_are_read_from_all_three_fields_of_a_container(answers):
    container = field(4, field(1, b"name")) + field(5, b"ref") + field(15, b"unknown")
    answers[CONTAINERS] = field(1, container) + field(1, field(10, b"id"))
    assert ContainerRuntime("socket").images_in_use() == {"name", "ref", "id"}


def test_a_pause_image_that_cannot_be_told_is_an_error_and_no_pod_means_none(answers):
    answers[PODS] = b""
    assert ContainerRuntime("socket").pause_image() == ""
    answers[PODS] = field(1, field(1, b"gone"))
    with pytest.raises(CriError, match="which image is the pause image"):
        ContainerRuntime("socket").pause_image()


def test_a_pull_names_the_image_and_returns_its_id(answers):
    answers[PULL] = field(1, b"sha256:1")
    assert ContainerRuntime("socket").pull_image("app:1") == "sha256:1"
    assert answers.asked == field(1, field(1, b"app:1"))


def test_a_refusal_keeps_its_cause_and_silence_is_an_error(answers):
    answers[PULL], answers[IMAGES] = GRPCError(Status.NOT_FOUND, "no such tag"), None
    with pytest.raises(
        CriError, match="refused ImageService/PullImage with NOT_FOUND: no such tag"
    ):
        ContainerRuntime("socket").pull_image("app:1")
    with pytest.raises(CriError, match=r"(?i)deadline"):
        ContainerRuntime("socket", timeout=0.05).images()
