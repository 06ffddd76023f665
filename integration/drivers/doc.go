// Package drivers tests Nereid on stand-ins for the drivers of GPUs that are not at hand.
package drivers
