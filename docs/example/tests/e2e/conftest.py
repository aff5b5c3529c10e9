import pytest
from playwright.sync_api import expect

from shop.seed import EMAIL, PASSWORD


@pytest.fixture(scope="session")
def demo_login(save_login):
    def sign_in(page):
        page.goto("/login")
        page.get_by_label("Email").fill(EMAIL)
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("link", name="Orders")).to_be_visible()

    return save_login(sign_in)


@pytest.fixture
def shopper(new_context, demo_login):
    """The shop's front page, signed in and with its basket loaded."""
    page = new_context(storage_state=demo_login).new_page()
    page.goto("/")
    expect(page.locator("#total")).to_have_text("€0.00")
    return page
