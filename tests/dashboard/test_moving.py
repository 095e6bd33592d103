"""A workspace's export and import, in real Chromium."""

import gzip

from playwright.sync_api import expect

from judgestack import Judgestack, moving
from tests.support.browser import signed_in
from tests.support.process import eventually
from tests.support.template import ADMIN_KEY


def figures(client):
    (judge,) = client.judges.list()
    stats = client.judges.stats(judge.id, "all", group_by="release")
    return stats.groups, client.verdicts.feed().items, client.traces.get("t0")


def import_file(page, file, into):
    page.get_by_label("An export to import").set_input_files(file)
    page.get_by_label("Into the workspace").fill(into)
    page.get_by_role("button", name="Import", exact=True).click()
    return expect(page.get_by_role("status"))


def test_the_dashboard_and_the_cli_read_each_other_s_files(page, served, tmp_path):
    client = served.client
    judge = client.judges.create(
        "Rule", source="rule", rule=["output is_json"], evaluation_settings={"mode": "continuous"}
    )
    client.traces.send(
        {"id": f"t{n}", "input": "Grüß 🙂", "output": "1", "metadata": {"release": "é"}} for n in range(600)
    )
    eventually(lambda: client.judges.stats(judge.id).scored == 600)
    before = figures(client)

    page.goto("/app/data")
    with page.expect_download() as download:
        page.get_by_role("button", name="Export the workspace").click()
    expect(page.get_by_role("status")).to_have_text("Exported. Traces and sessions: 600.")
    client.workspaces.create("by cli")
    by_cli = Judgestack(ADMIN_KEY, served.url, workspace="by cli")
    moving.import_workspace(by_cli, download.value.path())
    assert figures(by_cli) == before

    moving.export_workspace(client, tmp_path / "good")
    packed = (tmp_path / "good").read_bytes()
    text = gzip.decompress(packed)
    for cause, data in [
        ("damaged or cut short", packed[:-30]),
        ("newer release", gzip.compress(text.replace(b'"format":2', b'"format":3'))),
        ("damaged or cut short", gzip.compress(text.replace(b"tally#", b"Tally#"), 1)),
        ("not a workspace's export", b"id,input\n"),
    ]:
        (tmp_path / "bad").write_bytes(data)
        import_file(page, tmp_path / "bad", "by page").to_contain_text(cause)
    assert len(client.workspaces.list()) == 2
    (tmp_path / "unpacked").write_bytes(text)
    import_file(page, tmp_path / "unpacked", "").to_contain_text("import into a new one")
    import_file(page, tmp_path / "good", "by page").to_contain_text("Imported.")
    assert figures(Judgestack(ADMIN_KEY, served.url, workspace="by page")) == before


def test_the_script_s_steps_work_on_both_back_ends_and_need_the_token(service, tmp_path):
    judge = service.judge(continuous=True)
    service.client.traces.send([{"id": "queued", "input": "Hi", "output": "fine"}])
    moving.export_workspace(service.client, tmp_path / "out")
    new = moving.check_export(tmp_path / "out").model_dump(mode="json")
    browser = signed_in(service, ADMIN_KEY)
    assert browser.post("/app/import?into=copy", json=new, headers={"x-csrf-token": "guess"}).status_code == 403
    browser.headers["x-csrf-token"] = browser.csrf
    assert (
        browser.get("/app/export/ending", params={"id": browser.post("/app/export").json()["id"]}).json()["judges"] == 1
    )
    place = {
        "workspace": browser.post("/app/import?into=copy", json=new).json()["workspace_id"],
        "import_id": new["id"],
    }
    for number, line in enumerate(gzip.decompress((tmp_path / "out").read_bytes()).splitlines()[1:-2]):
        browser.post("/app/import/parts", params=place | {"number": number}, content=line).raise_for_status()
    service.drain()
    assert service.client_as(ADMIN_KEY, workspace="copy").judges.stats(judge.id).scored == 1
