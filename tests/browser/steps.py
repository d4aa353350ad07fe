from playwright.sync_api import expect

PASSWORD = "correct horse battery"


def sign_up(page, name, press=None):
    page.goto("/")
    page.get_by_role("navigation", name="Site").get_by_text("Sign up").click()
    for field, value in {"username": name, "email": f"{name}@example.org"}.items():
        page.fill(f"[name={field}]", value)
    for field in ("password1", "password2"):
        page.fill(f"[name={field}]", PASSWORD)
    press("Sign up") if press else page.get_by_role("button", name="Sign up").click()


def create_team(page, name):
    page.get_by_label("Team name").fill(f"Team {name}")
    page.get_by_role("button", name="Create team").click()
    expect(page.get_by_text("Your team is ready")).to_be_visible()


def sign_up_with_team(page, name):
    sign_up(page, name)
    create_team(page, name)


def sign_in(page, name, password=PASSWORD, address="/accounts/login/"):
    page.goto(address)
    page.fill("[name=login]", name)
    page.fill("[name=password]", password)
    with page.expect_navigation():
        page.get_by_role("button", name="Sign in").click()


def sign_in_as_admin(page, stack):
    password = getattr(stack, "admin_password", None) or stack.first_password()
    sign_in(page, "admin", password, "/admin/")
    page.wait_for_url("**/admin/")


def send(page, file, name="My method"):
    page.set_input_files("#file", file)
    page.get_by_label("Method name").fill(name)
    page.get_by_label("Public: on the board").check()
    page.get_by_role("button", name="Upload and score").click()


def curves(page):
    """The chart's lines, by name."""
    lines = "document.querySelector('.curves .plot').data.filter(t => t.name)"
    expect(page.locator(".curves .scatterlayer .trace").first).to_be_attached()
    return {trace["name"]: trace for trace in page.evaluate(f"JSON.parse(JSON.stringify({lines}))")}
