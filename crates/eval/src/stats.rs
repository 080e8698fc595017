//! The statistics, with no I/O. A score is from 0 to 1, and the case is the unit: its repeats have
//! been averaged. `docs/evaluation.md` gives the reasons.

use statrs::distribution::{Binomial, ContinuousCDF, DiscreteCDF, Normal, StudentsT};

/// The level of every test.
pub(crate) const LEVEL: f64 = 0.05;
/// The normal quantile of a 95% interval.
const Z: f64 = 1.959_964;
/// The squared sum of the quantiles for that level and a power of 80%.
const POWER: f64 = 7.85;
/// Up to so many differences, every way to sign them is counted.
const MOST_COUNTED: usize = 12;
const ROUNDING: f64 = 1e-9;

pub(crate) fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

/// The 95% interval of the mean score: Wilson's. Scores between 0 and 1 vary less than passes and
/// failures do, and so count as more cases.
pub(crate) fn score_interval(scores: &[f64]) -> Option<[f64; 2]> {
    let (rate, count) = (mean(scores)?, scores.len() as f64);
    let squares: f64 = scores.iter().map(|score| (score - rate).powi(2)).sum();
    // One imagined pass-or-fail case keeps a few equal scores from looking certain.
    let gain = (count + 1.0) / (squares / (rate * (1.0 - rate)).max(ROUNDING) + 1.0);
    let is_binary = scores.iter().all(|score| *score == 0.0 || *score == 1.0);
    let count = if is_binary { count } else { count * gain };
    let centre = rate + Z * Z / (2.0 * count);
    let reach = Z * (rate * (1.0 - rate) / count + (Z / (2.0 * count)).powi(2)).sqrt();
    Some([centre - reach, centre + reach].map(|end| (end / (1.0 + Z * Z / count)).clamp(0.0, 1.0)))
}

/// The 95% interval of the mean difference. As in Bonett and Price's, one imagined win and one loss
/// are added, so that arms which never differed are not taken for certain to be equal.
pub(crate) fn difference_interval(differences: &[f64]) -> Option<[f64; 2]> {
    let (observed, count) = (mean(differences)?, differences.len() as f64 + 2.0);
    let centre = differences.iter().sum::<f64>() / count;
    let square = (differences.iter().map(|it| it * it).sum::<f64>() + 2.0) / count;
    let quantile = StudentsT::new(0.0, 1.0, count - 1.0).ok()?.inverse_cdf(1.0 - LEVEL / 2.0);
    let reach = quantile * ((square - centre * centre) / count).sqrt();
    Some([(centre - reach).clamp(-1.0, observed), (centre + reach).clamp(observed, 1.0)])
}

/// How likely a sum at least this far from 0 is, if each difference could as well have had the other
/// sign. For differences of one size, that is McNemar's exact test.
pub(crate) fn p_value(differences: &[f64]) -> f64 {
    let sizes: Vec<f64> =
        differences.iter().map(|it| it.abs()).filter(|it| *it > ROUNDING).collect();
    let Some(least) = sizes.iter().copied().reduce(f64::min) else { return 1.0 };
    let gap = differences.iter().sum::<f64>().abs();
    let p = if sizes.iter().all(|size| size - least < ROUNDING) {
        let fewer = ((sizes.len() as f64 - gap / least) / 2.0).round() as u64;
        Binomial::new(0.5, sizes.len() as u64).map_or(1.0, |coins| 2.0 * coins.cdf(fewer))
    } else if sizes.len() <= MOST_COUNTED {
        let sums = sizes.iter().fold(vec![0.0], |sums, size| {
            sums.iter().flat_map(|sum| [sum + size, sum - size]).collect()
        });
        sums.iter().filter(|sum: &&f64| sum.abs() > gap - ROUNDING).count() as f64
            / sums.len() as f64
    } else {
        // The sum moves in steps, for which the least size corrects.
        2.0 * Normal::standard()
            .sf((gap - least) / sizes.iter().map(|size| size * size).sum::<f64>().sqrt())
    };
    p.min(1.0)
}

/// The p-values after Holm's correction for their number.
pub(crate) fn holm(p_values: &[f64]) -> Vec<f64> {
    let corrected = |p: &f64| p * p_values.iter().filter(|other| *other >= p).count() as f64;
    let up_to = |own: &f64| {
        p_values.iter().filter(|p| *p <= own).map(corrected).fold(0.0, f64::max).min(1.0)
    };
    p_values.iter().map(up_to).collect()
}

/// About how many cases would show a gap of the size that was seen, four times out of five.
pub(crate) fn cases_needed(differences: &[f64]) -> Option<u64> {
    let gap = mean(differences).filter(|gap| gap.abs() > ROUNDING)?;
    let square = differences.iter().map(|it| it * it).sum::<f64>() / differences.len() as f64;
    // No test can decide on fewer than six.
    let cases = (POWER * (square - gap * gap) / (gap * gap)).max(6.0 / gap.abs());
    let step = 10_f64.powf((cases.log10().floor() - 1.0).max(0.0));
    Some(((cases / step).round() * step) as u64)
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    fn differences(wins: usize, losses: usize, cases: usize) -> Vec<f64> {
        [vec![1.0; wins], vec![-1.0; losses], vec![0.0; cases - wins - losses]].concat()
    }

    #[test]
    fn the_worked_values_come_out() {
        let [low, high] = score_interval(&differences(80, 0, 100)).unwrap();
        assert_eq!(format!("{low:.3} {high:.3}"), "0.711 0.867");
        let p = |wins, losses| format!("{:.4}", p_value(&differences(wins, losses, 100)));
        assert_eq!(
            [p(15, 5), p(5, 15), p(5, 0), p(7, 7), p(0, 0)],
            ["0.0414", "0.0414", "0.0625", "1.0000", "1.0000"]
        );
        assert_eq!(p_value(&[1.0, 0.5, 0.5, -0.25]), 4.0 / 16.0);
        assert_eq!(
            [differences(30, 10, 200), differences(25, 15, 200)].map(|it| cases_needed(&it)),
            [Some(150), Some(620)]
        );
        assert_eq!(holm(&[0.04, 0.01, 0.03, 0.5]), [0.09, 0.04, 0.09, 0.5]);
        assert!(difference_interval(&[0.0; 20]).unwrap()[1] > 0.1);
    }

    /// The scores of an arm that passes each case with that case's chance.
    fn arm(chances: &[f64], repeats: usize, random: &mut Rng) -> Vec<f64> {
        let score = |chance: &f64| {
            (0..repeats).filter(|_| random.f64() < *chance).count() as f64 / repeats as f64
        };
        chances.iter().map(score).collect()
    }

    fn minus(one: &[f64], other: &[f64]) -> Vec<f64> {
        one.iter().zip(other).map(|(one, other)| one - other).collect()
    }

    fn share_of(trials: usize, mut happens: impl FnMut(&mut Rng) -> bool) -> f64 {
        let mut random = Rng::with_seed(7);
        (0..trials).filter(|_| happens(&mut random)).count() as f64 / trials as f64
    }

    #[test]
    fn identical_arms_are_called_different_in_at_most_one_trial_of_twenty() {
        for (cases, repeats, arms) in
            [(10, 1, 2), (150, 1, 2), (20, 3, 2), (100, 3, 2), (60, 1, 5), (60, 4, 5)]
        {
            let share = share_of(4_000, |random| {
                let chances: Vec<f64> = (0..cases).map(|_| random.f64()).collect();
                let first = arm(&chances, repeats, random);
                let p_values: Vec<f64> = (1..arms)
                    .map(|_| p_value(&minus(&first, &arm(&chances, repeats, random))))
                    .collect();
                holm(&p_values).iter().any(|p| *p <= LEVEL)
            });
            println!("{cases} cases, {repeats} repeats, {arms} arms: {share}");
            assert!(share <= 0.05, "{cases} cases, {repeats} repeats, {arms} arms: {share}");
        }
    }

    #[test]
    fn intervals_cover_the_truth_about_nineteen_times_of_twenty() {
        for (cases, repeats) in [(30, 1), (150, 1), (50, 3), (150, 5)] {
            let draw = |random: &mut Rng| {
                let chances: Vec<f64> = (0..cases).map(|_| 0.3 + 0.7 * random.f64()).collect();
                let lower: Vec<f64> = chances.iter().map(|chance| chance - 0.1).collect();
                (arm(&chances, repeats, random), arm(&lower, repeats, random))
            };
            let covers = |interval: Option<[f64; 2]>, truth| {
                interval.is_some_and(|[low, high]| (low..=high).contains(&truth))
            };
            let of_score = share_of(2_000, |random| covers(score_interval(&draw(random).0), 0.65));
            let of_gap = share_of(2_000, |random| {
                let (one, other) = draw(random);
                covers(difference_interval(&minus(&one, &other)), 0.1)
            });
            println!("{cases} cases, {repeats} repeats: {of_score} and {of_gap}");
            assert!(
                [of_score, of_gap].iter().all(|it| (0.935..0.98).contains(it)),
                "{cases}, {repeats}: {of_score} {of_gap}"
            );
        }
    }

    #[test]
    fn a_gap_of_ten_points_is_found_about_four_times_of_five_in_150_cases() {
        // The arms disagree on a fifth of the cases.
        let difference = |random: &mut Rng| {
            [1.0, 1.0, 1.0, -1.0].get(random.usize(..20)).copied().unwrap_or(0.0)
        };
        let share = share_of(4_000, |random| {
            p_value(&Vec::from_iter((0..150).map(|_| difference(random)))) <= LEVEL
        });
        println!("found: {share}");
        assert!((0.73..0.85).contains(&share), "{share}");
    }
}
