"""The prices of GPU models."""

from django.conf import settings
from django.contrib import messages
from django.core.exceptions import ValidationError
from django.http import HttpResponse
from django.shortcuts import redirect
from django.utils import timezone
from django.views.decorators.http import require_http_methods, require_safe

from controlplane.db.usage.models import Price
from controlplane.selectors.billing.prices import get_price, list_prices
from controlplane.selectors.hardware.nodes import gpus_by_model
from controlplane.services import prices as services
from controlplane.services.errors import StaleEdit, Unconfirmed
from controlplane.services.permissions import require_admin
from dashboard.forms.usage import PriceForm
from dashboard.pages import PageRequest, or_404, posted, posted_confirmation, render_page


@require_safe
def price_list(request: PageRequest) -> HttpResponse:
    prices = list(list_prices(actor=request.user))
    priced = {price.gpu_model.lower() for price in prices}
    unpriced = sorted({model for model in _models(request) if model.lower() not in priced})
    context = {"prices": prices, "unpriced": unpriced, "currency": settings.CURRENCY}
    return render_page(request, "usage/prices.html", context)


@require_http_methods(["GET", "HEAD", "POST"])
@or_404
def save_price(request: PageRequest, id: int | None = None) -> HttpResponse:
    require_admin(request.user, "set prices")
    price = None if id is None else get_price(actor=request.user, id=id)
    form, status = _form(request, price), 400 if request.method == "POST" else 200
    unconfirmed = None
    if form.is_valid():
        given = {name: form.cleaned_data[name] for name in ("per_hour", "valid_from")}
        given["confirm"] = posted_confirmation(request)
        try:
            if price:
                seen = form.cleaned_data["seen_version"]
                saved = services.update_price(actor=request.user, id=price.id, seen_version=seen, **given)
            else:
                saved = services.create_price(actor=request.user, gpu_model=form.cleaned_data["gpu_model"], **given)
        except ValidationError as error:
            form.add_error(None, error)
        except Unconfirmed as error:
            unconfirmed, status = error, 200
        except StaleEdit as error:
            form.add_error(None, f"{error} Save again to replace it with yours.")
            form.data = request.POST.dict() | {"seen_version": price.resource_version if price else ""}
            status = 409
        else:
            messages.success(request, f"The price of {saved} is saved.")
            return redirect("prices")
    context = {"form": form, "price": price, "models": _models(request), "currency": settings.CURRENCY}
    return render_page(request, "usage/price_form.html", context | {"unconfirmed": unconfirmed}, status)


@require_http_methods(["GET", "HEAD", "POST"])
@or_404
def delete_price(request: PageRequest, id: int) -> HttpResponse:
    require_admin(request.user, "delete prices")
    price = get_price(actor=request.user, id=id)
    if request.method == "POST":
        try:
            services.delete_price(actor=request.user, id=id, confirm=posted_confirmation(request))
        except Unconfirmed as error:
            messages.warning(request, f"Nothing was deleted. {error}")
        else:
            messages.success(request, f"The price of {price} is deleted.")
            return redirect("prices")
    effect = services.effect_of_deleting(actor=request.user, id=id)
    return render_page(
        request, "usage/price_delete.html", {"price": price, "effect": effect, "currency": settings.CURRENCY}
    )


def _form(request: PageRequest, price: Price | None) -> PriceForm:
    if price is None:
        fresh = {"gpu_model": request.GET.get("gpu_model", ""), "valid_from": timezone.now().date()}
        return PriceForm(posted(request), initial=fresh)
    initial = {name: getattr(price, name) for name in ("gpu_model", "per_hour", "valid_from")}
    form = PriceForm(posted(request), initial=initial | {"seen_version": price.resource_version})
    form.fields["gpu_model"].disabled = True
    return form


def _models(request: PageRequest) -> list[str]:
    return [each.gpu_model for each in gpus_by_model(actor=request.user)]
