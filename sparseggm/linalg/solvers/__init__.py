"""Ways to Σ, the inverse of a precision matrix, behind one `protocol`. `choice` composes them.

| Need | Module | Method |
|---|---|---|
| A sparse J | `cholesky` | Its factor and selected inverse |
| One too large to factorise | `iterative` | Conjugate gradients, with multigrid |
| Directions that J's rounding blurs | `condensation` | Static condensation, from J's terms |
| Many short constraints | `substitution` | The null-space method |
| Other constraints, dense rows, null vectors | `bordered` | Kriging and Woodbury corrections |
| Null vectors that nothing fixes | `improper` | A generalised inverse |

`corrections` builds a bordered solver: `border_rows` reduces the rows, `fixing` makes J safe to
factorise, `colouring` shares solves among components, and `woodbury` applies the corrections.
"""
