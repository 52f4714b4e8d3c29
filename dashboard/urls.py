"""The pages' addresses."""

from django.contrib.auth.views import LogoutView
from django.urls import include, path, re_path

from dashboard.views import accounts, drains, fairshare, job_actions, jobs, nodes, overview, prices, queues, usage

urlpatterns = [
    path("", overview.overview, name="overview"),
    path("queues/", queues.queue_list, name="queues"),
    path("queues/new/", queues.new_queue, name="queue-new"),
    path("queues/<str:name>/edit/", queues.edit_queue, name="queue-edit"),
    path("queues/<str:name>/delete/", queues.delete_queue, name="queue-delete"),
    path("queues/<str:name>/close/", queues.close_queue, name="queue-close"),
    path("queues/<str:name>/open/", queues.open_queue, name="queue-open"),
    path("queues/new/namespaced/", queues.new_namespace_queue, name="namespace-queue-new"),
    path("queues/<str:namespace>/<str:name>/edit/", queues.edit_queue, name="namespace-queue-edit"),
    path("queues/<str:namespace>/<str:name>/delete/", queues.delete_queue, name="namespace-queue-delete"),
    path("queues/<str:namespace>/<str:name>/close/", queues.close_queue, name="namespace-queue-close"),
    path("queues/<str:namespace>/<str:name>/open/", queues.open_queue, name="namespace-queue-open"),
    path("jobs/", jobs.job_list, name="jobs"),
    path("jobs/new/", job_actions.submit_job, name="job-new"),
    path("jobs/<str:namespace>/<str:name>/suspend/", job_actions.suspend_job, name="job-suspend"),
    path("jobs/<str:namespace>/<str:name>/resume/", job_actions.resume_job, name="job-resume"),
    path("jobs/<str:namespace>/<str:name>/delete/", job_actions.delete_job, name="job-delete"),
    # Pods can name a missing PodGroup by any text at all, and its row still needs a link.
    re_path(r"^jobs/(?P<namespace>[^/]+)/(?P<name>[\s\S]+)/\Z", jobs.job_detail, name="job"),
    path("nodes/", nodes.node_list, name="nodes"),
    path("", include("dashboard.tenant_urls")),
    path("drains/", drains.drain_list, name="drains"),
    path("drains/<str:namespace>/<str:name>/start/", drains.start_drain, name="drain-start"),
    path("drains/<str:namespace>/<str:name>/cancel/", drains.cancel_drain, name="drain-cancel"),
    path("drains/<str:namespace>/<str:name>/retry/", drains.retry_drain, name="drain-retry"),
    path("fairshare/", fairshare.fairshare_page, name="fairshare"),
    path("usage/", usage.usage_page, name="usage"),
    path("usage/csv/", usage.usage_download, name="usage-csv"),
    path("usage/prices/", prices.price_list, name="prices"),
    path("usage/prices/new/", prices.save_price, name="price-new"),
    path("usage/prices/<int:id>/edit/", prices.save_price, name="price-edit"),
    path("usage/prices/<int:id>/delete/", prices.delete_price, name="price-delete"),
    path("sign-in/", accounts.sign_in, name="sign-in"),
    path("sign-in/<str:secret>/", accounts.sign_in_by_link, name="sign-in-link"),
    path("sign-out/", LogoutView.as_view(), name="sign-out"),
    path("password/", accounts.change_password, name="password"),
    path("theme/", accounts.set_theme, name="theme"),
]
