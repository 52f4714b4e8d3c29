from celery.beat import Service

from controlplane.tasks.app import IN_MEMORY, PERIODS, create_app


def test_beat_sleeps_until_a_task_is_due_and_does_not_spin_before_it():
    app = create_app(IN_MEMORY)
    scheduler = Service(app, scheduler_cls=app.conf.beat_scheduler).get_scheduler()

    assert PERIODS.keys() <= scheduler.schedule.keys()
    assert scheduler.adjust(0.005) == 0.005
