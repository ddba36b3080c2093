"""The colours that every view shares. This file imports no Matplotlib, so that the live curves needn't."""

# Okabe and Ito's colours, which colour-blind readers tell apart, less the yellow, and with a grey that shows on black.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#808080")
