from playwright.sync_api import expect


def test_search_narrows_the_shelf(page):
    page.goto("/")
    page.get_by_label("Search teas").fill("lapsang")
    page.get_by_role("button", name="Search").click()
    expect(page.get_by_role("article").get_by_role("heading")).to_have_text(["Lapsang Souchong"])


def test_a_wrong_password_is_refused(page):
    page.goto("/login")
    page.get_by_label("Email").fill("demo@example.com")
    page.get_by_label("Password").fill("no-sugar")
    page.get_by_role("button", name="Sign in").click()
    expect(page.get_by_role("alert")).to_have_text("Wrong email or password.")


def test_the_shop_fits_the_screen(shopper):
    assert shopper.evaluate("document.documentElement.scrollWidth") <= shopper.viewport_size["width"]
