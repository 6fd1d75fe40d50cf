"""The mathematics of each form of Gaussian, by index. The classes in `models` each hold a law.

The forms depend one way: `directed` on `information` and `covariance`, and `conversions` on all.
"""
