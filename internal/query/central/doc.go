// Package central is the mathematics of differential privacy for a party that
// holds the raw data: exact noise, its calibration, the private choice of
// groups, and accounting over many releases.
//
// Begin with [Calibrate], which turns a budget and the [Shape] of a table of
// totals into a [Mechanism]. Draw its noise with a [Sampler], and add up the
// [Cost] of each release with [Budget.Account].
//
// Two data sets are neighbours when one is the other with all rows of one
// device added. Totals are integers in which [Unit] is the most that a device
// adds to one measure of one group, so floating-point rounding has no part in
// either the sensitivity or the noise.
//
// A release is private for these reasons:
//
//  1. A device keeps at most k groups, by a choice that depends on that device alone.
//  2. Each of m measures is clipped, so that a device adds at most one Unit to it in a group.
//     The table therefore has L1 sensitivity km and L2 sensitivity √(km).
//  3. Every total gets discrete Laplace noise of scale km/ε, or discrete Gaussian noise at
//     [AnalyticSigma]. A quantile is drawn by the exponential mechanism, at the cost of one measure.
//  4. A group of one device is released only if the query lists it. A device can lift only its own
//     groups to two devices, and the threshold lets any of them through with probability at most δ.
//     Gaussian noise takes half of δ, and leaves the other half to the threshold.
//  5. Each step of a [Search] is private in the same way, and takes a share of the budget.
//  6. Estimates, intervals, ranks and the order of rows come from the noisy totals alone.
package central
