"""The peak speed that is worked out from a driver's figures."""

from tests.support.driver import card


def test_a_capability_after_8_0_is_not_rated_by_that_ones_rule(driver, watch):
    driver.install(*(card(capability=each) for each in ("8.0", "9.0", "10.0", "12.0", "14.1")))
    old, *newer = (device.peak_flops for device in watch(driver).read())
    assert newer == [2 * old] * 4


def test_a_nonsense_clock_gives_no_speed_and_costs_nothing_else(driver, watch):
    driver.install(card(vendor="amd"), card(vendor="amd", integrated=True, clock_mhz=18_000_000))
    sound, odd = watch(driver).read()
    assert sound.peak_flops and odd.peak_flops is None
    assert (odd.fault, odd.vram_bytes) == (None, sound.vram_bytes)


def test_kepler_has_half_as_many_lanes_again_as_maxwell(driver, watch):
    driver.install(card(capability="3.5"), card(capability="5.2"))
    kepler, maxwell = watch(driver).read()
    assert kepler.peak_flops == 1.5 * maxwell.peak_flops
