#include "train/pacer.h"

#include "testing.h"

namespace fulltilt::test {
namespace {

/// Where the pacer settles on a device with these costs.
int64_t settled(Pacer pacer, double launch_seconds, double step_seconds, int64_t capacity = 4096) {
  for (int i = 0; i < 20; ++i)
    pacer.observe(pacer.steps(), launch_seconds + (static_cast<double>(pacer.steps()) * step_seconds), capacity);
  return pacer.steps();
}

TEST(Pacer, KeepsLaunchesUnderOnePercentAndExecutionsUnderATenthOfASecond) {
  for (const double step : {2e-5, 1e-4, 3e-3, 2e-2}) {
    const double seconds = static_cast<double>(settled(Pacer(automatic), 2e-4, step)) * step;
    EXPECT_LT(seconds, 0.1);
    EXPECT_LT(2e-4 / seconds, 0.01);
  }
}

TEST(Pacer, TakesOneStepOfALargeModel) { EXPECT_EQ(settled(Pacer(automatic), 1e-4, 0.7), 1); }

TEST(Pacer, StaysWithinWhatAProgramHolds) { EXPECT_EQ(settled(Pacer(automatic), 1e-4, 1e-5, 100), 100); }

TEST(Pacer, CutsAnExplicitSettingShortOnlyToKeepWithinATime) {
  EXPECT_EQ(settled(Pacer(700, 0.3), 0, 1e-5), 700);
  EXPECT_EQ(settled(Pacer(700, 0.3), 0, 0.07), 4);
}

Pacer in_sixteens(Pacer pacer) {
  pacer.prefer_multiples_of(16);
  return pacer;
}

TEST(Pacer, ReachesThePreferredMultipleThoughTheRemainderIsSlow) {
  for (const double step : {3e-4, 1.2e-3, 4e-3, 2e-2}) {
    Pacer pacer = in_sixteens(Pacer(automatic));
    for (int i = 0; i < 20; ++i) {
      const auto singles = static_cast<double>(pacer.steps() % 16);
      pacer.observe(pacer.steps(), (static_cast<double>(pacer.steps()) * step) + (singles * 0.01), 4096);
      EXPECT_EQ(pacer.steps() % 16, 0) << step;
    }
    EXPECT_LE(static_cast<double>(pacer.steps() - 16) * step, 0.05);
  }
}

TEST(Pacer, GivesUpThePreferredMultipleWhereItDoesNotFit) {
  EXPECT_EQ(settled(in_sixteens(Pacer(automatic)), 0, 0.1), 1);
  EXPECT_EQ(settled(in_sixteens(Pacer(automatic, 0.035)), 0, 0.01), 3);
  EXPECT_EQ(settled(in_sixteens(Pacer(automatic)), 0, 1e-5, 10), 10);
  EXPECT_EQ(settled(in_sixteens(Pacer(automatic)), 0, 1e-5, 40), 32);
  EXPECT_EQ(settled(in_sixteens(Pacer(7, 0.3)), 0, 1e-5), 7);
}

TEST(Pacer, LeavesAnExplicitSettingAlone) { EXPECT_EQ(settled(Pacer(7), 1e-4, 3), 7); }

}  // namespace
}  // namespace fulltilt::test
