// Which interval level is displayed, and which scores are highlighted.

const PRIMARY_LEVEL = 0.95;
// Skill between these is sampling noise.
const MIN_SUCCESS_SKILL = 0.02;
const MAX_DANGER_SKILL = -0.05;
const COVERAGE_STANDARD_ERRORS = 3; // so that few of many series are flagged by chance

/** The index of the level to display where only one fits. */
export function findPrimaryLevelIndex(levels) {
  const distances = levels.map((level) => Math.abs(level - PRIMARY_LEVEL));
  return distances.indexOf(Math.min(...distances));
}

export const getSkillClass = (skill) => (skill > MIN_SUCCESS_SKILL ? "success" : skill < MAX_DANGER_SKILL ? "danger" : "");

/** "danger" if the miss rate is over 1.5 times the nominal rate, and the excess is statistically significant. */
export function getCoverageClass(coverage, level, outcomeCount) {
  const margin = COVERAGE_STANDARD_ERRORS * Math.sqrt((level * (1 - level)) / outcomeCount);
  return coverage != null && level - coverage > Math.max((1 - level) / 2, margin) ? "danger" : "";
}
