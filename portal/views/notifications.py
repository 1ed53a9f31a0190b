"""On this page a person chooses what they are notified of, and where."""

import secrets
from datetime import timedelta
from typing import Any, cast

from django import forms
from django.conf import settings
from django.contrib import messages
from django.core import signing
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_http_methods

from portal import tasks
from portal.models import Notice, Subscription, Topic, User
from portal.models.notices import MAIL, WEBHOOK
from portal.notifications import channels
from queues.access import audit
from queues.enqueue import enqueue

TESTS_AN_HOUR = 10
_LINK_LASTS = timedelta(days=2)
_SALT = "confirm an address"


class SubscriptionForm(forms.Form):
    topics = forms.MultipleChoiceField(required=False, widget=forms.CheckboxSelectMultiple)
    channels = forms.MultipleChoiceField(required=False, widget=forms.CheckboxSelectMultiple)
    address = forms.EmailField(label="My e-mail address", required=False, max_length=254)

    def __init__(self, request: HttpRequest, subscription: Subscription) -> None:
        stored = {"topics": [*subscription.topics], "channels": subscription.channels}
        stored["address"] = subscription.address
        super().__init__(request.POST or None, initial=stored, label_suffix="")
        me, fields = subscription.owner, cast(Any, self.fields)
        fields["topics"].choices = [
            (t, t.label) for t in Topic if me.sees_all or not t.is_for_staff
        ]
        fields["channels"].choices = list(channels.offered(me).items())

    def clean(self) -> None:
        values = self.cleaned_data
        if MAIL in values.get("channels", ()) and values.get("address") == "":
            self.add_error("address", "Give an address, or untick E-mail.")
        if values.get("topics") and values.get("channels") == []:
            self.add_error("channels", "Tick where you want to be told.")


@require_http_methods(["GET", "POST"])
def notifications(request: HttpRequest) -> HttpResponse:
    me = cast(User, request.user)
    subscription = Subscription.objects.filter(owner=me).first() or Subscription(owner=me)
    if "confirm" in request.GET and me.viewed_by is None:
        _confirm(request, subscription)
        return redirect("notifications")
    form = SubscriptionForm(request, subscription)
    if form.is_valid():
        is_new = _save(request, subscription, form.cleaned_data)
        if "test" in request.POST or (is_new and not subscription.is_confirmed):
            _send_test(request, subscription, everywhere="test" in request.POST)
        return redirect("notifications")
    labels = channels.offered(me)
    latest = me.notices.order_by("-pk")[:20]
    context = {
        "form": form,
        "is_offered": bool(labels),
        "has_mail": MAIL in labels,
        "has_webhooks": any(name.startswith(WEBHOOK) for name in labels),
        "is_unconfirmed": MAIL in subscription.channels and not subscription.is_confirmed,
        "latest": [(one, labels.get(one.destination, one.destination)) for one in latest],
    }
    return render(request, "portal/notifications.html", context)


def _save(request: HttpRequest, subscription: Subscription, values: dict[str, Any]) -> bool:
    """Saves the choices, and says whether mail now goes to an address that is new."""
    before = subscription.address if MAIL in subscription.channels else ""
    now, had = timezone.now().timestamp(), channels.destinations(subscription)
    # The owner of a personal instance need not confirm an address.
    if values["address"] != subscription.address:
        subscription.address, subscription.is_confirmed = values["address"], settings.PERSONAL
    subscription.channels, subscription.budgets_looked_at = values["channels"], None
    has = channels.destinations(subscription)
    since = subscription.topics if set(has) <= set(had) else {}  # a new place gets no old news
    subscription.topics = {topic: since.get(topic, now) for topic in values["topics"]}
    subscription.save()
    waiting = subscription.owner.notices.filter(state=Notice.State.WAITING).exclude(topic="")
    waiting.exclude(destination__in=has, topic__in=values["topics"]).delete()
    what, where = ", ".join(values["topics"]), ", ".join(values["channels"])
    detail = f"{what or 'nothing'} to {where or 'nowhere'}"
    audit.note(request.user, "choose notifications", values["address"], detail, request=request)
    messages.success(request, "Saved.")
    return MAIL in subscription.channels and subscription.address != before


def _send_test(request: HttpRequest, subscription: Subscription, *, everywhere: bool) -> None:
    me = subscription.owner
    lately = me.notices.filter(topic="", created_at__gt=timezone.now() - timedelta(hours=1))
    if lately.count() >= TESTS_AN_HOUR:
        messages.error(request, f"That is {TESTS_AN_HOUR} test messages in an hour. Try later.")
        return
    tried = channels.destinations(subscription) if everywhere else []
    sent = [(destination, "This is a test.", "") for destination in tried]
    if MAIL in subscription.channels and not subscription.is_confirmed:
        code = signing.dumps([me.pk, subscription.address], salt=_SALT)
        link = request.build_absolute_uri(f"{reverse('notifications')}?confirm={code}")
        text = f"Open this link to have the notifications of {me.name} sent here"
        sent.append((subscription.address, text, link))
    for destination, text, link in sent:
        me.notices.create(destination=destination, key=secrets.token_hex(16), text=text, link=link)
    enqueue(tasks.notify)


def _confirm(request: HttpRequest, subscription: Subscription) -> None:
    try:
        signed = signing.loads(request.GET["confirm"], salt=_SALT, max_age=_LINK_LASTS)
    except signing.BadSignature:
        signed = None
    if signed != [subscription.pk, subscription.address]:
        messages.error(request, "That link is old, or is for another login or address.")
        return
    if not subscription.is_confirmed:
        subscription.is_confirmed = True
        subscription.topics = dict.fromkeys(subscription.topics, timezone.now().timestamp())
        subscription.save()
    messages.success(request, f"{subscription.address} is confirmed.")
