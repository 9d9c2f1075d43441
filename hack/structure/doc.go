// Package structure has only tests. They hold the shape of the code that docs/concepts/architecture.md describes.
package structure
