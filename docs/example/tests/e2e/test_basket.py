from playwright.sync_api import expect


def add(page, tea):
    page.get_by_role("button", name=f"Add {tea}").click()


def test_ordering_the_last_tin(shopper):
    add(shopper, "Silver Needle")
    expect(shopper.locator("#total")).to_have_text("€28.90")
    shopper.get_by_role("button", name="Place order").click()
    expect(shopper.get_by_role("listitem")).to_contain_text("Silver Needle")
    shopper.get_by_role("link", name="Back to the teas").click()
    expect(shopper.get_by_role("article", name="Silver Needle")).to_contain_text("Sold out")


def test_the_basket_holds_no_more_than_the_stock(shopper, web_sockets):
    web_sockets.expect_error("Silver Needle")
    add(shopper, "Silver Needle")
    add(shopper, "Silver Needle")
    expect(shopper.get_by_role("alert")).to_contain_text("Silver Needle")
    expect(shopper.locator("#total")).to_have_text("€28.90")


def test_the_basket_survives_a_lost_connection(shopper, web_sockets):
    add(shopper, "Sencha")
    expect(shopper.locator("#total")).to_have_text("€14.40")
    with shopper.expect_websocket():
        web_sockets.drop()
    add(shopper, "Sencha")
    expect(shopper.locator("#total")).to_have_text("€23.90")


def test_a_shop_with_cheaper_shipping(shopper, app_server):
    app_server.restart(env={"SHOP_FREE_SHIPPING_FROM": "500"})
    shopper.reload()
    add(shopper, "Sencha")
    expect(shopper.locator("#total")).to_have_text("€9.50")
