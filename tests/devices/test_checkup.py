import asyncio

from stoker._model.devices import Health
from tests.support.driver import card


def check_all(machine, ids):
    async def together():
        return await asyncio.gather(*map(machine.monitor.check, ids))

    return machine.run(together())


def test_each_outcome(any_driver, watch, holder):
    any_driver.install(
        card(), card(mode="prohibited"), card(mode="exclusive"), card(free_mib=100), card(health="failing")
    )
    other = holder(any_driver, 2)
    machine = watch(any_driver)
    checkups = check_all(machine, [device.id for device in machine.read()])
    assert [checkup.health for checkup in checkups] == ["ok", "busy", "busy", "full", "failed"]
    assert "999" in checkups[4].detail
    assert sorted(context.gpu for context in any_driver.contexts() if context.pid != other.pid) == [0, 2, 3, 4]


def test_a_card_that_was_prohibited_since_the_last_reading_gets_no_context(any_driver, watch):
    any_driver.install(card())
    machine = watch(any_driver)
    [device] = machine.read()
    any_driver.change(0, mode="prohibited")
    assert machine.check(device.id).health is Health.BUSY
    assert any_driver.contexts() == []


def test_checks_of_an_exclusive_card_neither_collide_nor_leave_a_context(driver, watch):
    driver.install(card(mode="exclusive"))
    machine = watch(driver)
    [device] = machine.read()
    assert [checkup.health for checkup in check_all(machine, [device.id] * 3)] == [Health.OK] * 3
    assert machine.read()[0].processes == ()


def test_the_right_card_is_checked_after_the_numbers_shift(driver, watch):
    driver.install(card(), card(), card())
    machine = watch(driver, probe_s=2)
    ids = [device.id for device in machine.read()]
    driver.change(0, health="lost")
    driver.change(2, health="hung")
    lost, good, hung = check_all(machine, ids)
    assert [lost.health, good.health, hung.health] == [Health.FAILED, Health.OK, Health.FAILED]
    assert hung.detail == "the driver did not answer in 2 s"
    assert [context.gpu for context in driver.contexts()] == [1]


def test_cards_without_cuda_are_checked_through_opencl(driver, watch):
    driver.install(
        card(vendor="amd", health="failing"),
        card(vendor="amd", unique_id=False),
        card(vendor="intel", integrated=True, free_mib=10),
        card(vendor="intel"),
    )
    machine = watch(driver)
    assert [machine.check(device.id).health for device in machine.read()] == ["failed", "ok", "full", "ok"]
    assert [(context.gpu, context.api) for context in driver.contexts()] == [(gpu, "opencl") for gpu in range(4)]


def test_a_mig_instance_is_checked_by_itself(driver, watch):
    driver.install(card(mig=(5120, 5120)))
    machine = watch(driver)
    assert machine.check(machine.read()[1].id).health is Health.OK
    assert [context.gpu for context in driver.contexts()] == [2]


def test_hidden_declared_and_unknown_devices_get_no_context(driver, watch):
    driver.install(card())
    machine = watch(driver, env={"CUDA_VISIBLE_DEVICES": ""}, declared={"fpga": 1})
    machine.read()
    assert [machine.check(name).health for name in (driver.uuid(0), "fpga:0", "fpga:1")] == ["busy", "ok", "failed"]
    assert driver.contexts() == []


def test_a_full_mps_server_is_no_fault_of_the_card(driver, watch):
    driver.install(card(), mps_full=True)
    machine = watch(driver)
    assert machine.check(machine.read()[0].id).health is Health.BUSY
