import pytest
from langchain_core.messages import AIMessage, HumanMessage

from calliope.core.errors import ModelError
from calliope.models.scripted import ScriptedModel
from tests.models.helpers import PNG_BASE64, read_png

INLINE = {"type": "image", "mime_type": "image/png", "base64": PNG_BASE64}


def showing(*paths):
    return HumanMessage([{"type": "text", "text": "Look"}, *({"type": "image", "file_id": path} for path in paths)])


@pytest.fixture
def blind():
    return ScriptedModel(profile={"image_inputs": False})


@pytest.mark.parametrize("message", [HumanMessage("Look"), showing("a.png")])
def test_the_runs_image_is_sent_once(make_models, scripted, message):
    scripted.script("A dot")
    before = message.model_copy(deep=True)
    make_models().for_role("sql", images=["a.png"], read_image=read_png).invoke([message])
    assert scripted.calls[0][0].content == [{"type": "text", "text": "Look"}, INLINE]
    assert message == before


def test_a_choice_is_made_without_it(make_models, scripted):
    scripted.script("a")
    make_models().for_role("router", images=["a.png"], read_image=read_png).invoke("Look", choices=["a"])
    assert scripted.calls[0][0].content == "Look"


def test_only_the_latest_earlier_images_that_still_exist_are_sent(make_models, scripted):
    scripted.script("Dots")
    history = [showing("1.png", "2.png", "3.png", "gone"), AIMessage("Yes"), HumanMessage("And?")]
    make_models().for_role("sql", read_image=read_png).invoke(history)
    blocks = scripted.calls[0][0].content
    assert [block["type"] for block in blocks] == ["text", "text", "image", "image", "text"]
    assert "(gone)" in blocks[-1]["text"]


@pytest.mark.parametrize(("images", "message"), [(["a.png"], HumanMessage("Look")), ([], HumanMessage([INLINE]))])
def test_a_model_without_vision_refuses_a_new_image(make_models, blind, images, message):
    with pytest.raises(ModelError) as raised:
        make_models(lambda name: blind).for_role("sql", images=images, read_image=read_png).invoke([message])
    assert (raised.value.code, raised.value.status, blind.calls) == ("model_takes_no_images", 422, [])


def test_a_model_without_vision_gets_a_note_for_an_earlier_one(make_models, blind):
    blind.script("Fine")
    make_models(lambda name: blind).for_role("sql", read_image=read_png).invoke([showing("a.png"), "And?"])
    assert blind.calls[0][0].content == "Look\n\n[An image (a.png) was here. You cannot see it.]"


def test_a_providers_own_refusal_has_the_same_code(make_models, scripted):
    scripted.script(ValueError("tiny is not a multimodal model"))
    with pytest.raises(ModelError) as raised:
        make_models().for_role("sql").invoke([HumanMessage([INLINE])])
    assert (raised.value.code, raised.value.status) == ("model_takes_no_images", 422)
