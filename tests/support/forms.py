"""Sending a sweep's forms as a browser without JavaScript does."""

from tests.support.pages import Page


def values_of(page, form="#sweep-form"):
    """What the form would send as it stands."""
    form, values = page.html.select_one(form), {}
    for field in form.select("input[name]:not([type=file]), textarea, select"):
        if field.get("type") in ("checkbox", "radio") and not field.has_attr("checked"):
            continue
        if field.name == "select":
            value = (field.select_one("[selected]") or field.option)["value"]
        else:
            value = (
                field.text.removeprefix("\n") if field.name == "textarea" else field.get("value")
            )
        values.setdefault(field["name"], []).append(value or "")
    return values


def press(web, page, action="submit", **typed):
    """Returns the page that follows."""
    (path,) = page.attributes("#sweep-form", "action")
    return Page(web.post(path, values_of(page) | typed | {"action": action}, follow=True))


def submit(web, path, **typed):
    return press(web, Page(web.get(path, typed)))


def save_settings(web, sweep, **typed):
    """Changes these fields under the sweep's Settings, and returns the page that follows."""
    page = Page(web.get(f"/sweeps/{sweep.pk}/", follow=True))
    (path,) = page.attributes("#own-settings", "action")
    shown = values_of(page, "#own-settings")
    assert typed.keys() <= shown.keys()
    return Page(web.post(path, shown | typed, follow=True))
