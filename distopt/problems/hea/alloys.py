"""What the alloy problem is made of: elements, process conditions and properties."""

# Atomic fractions, in the column order of the networks and of stored designs.
UPPER_LIMITS = {
    "C": 0.06,
    "Al": 0.16,
    "V": 0.33,
    "Cr": 0.40,
    "Mn": 0.50,
    "Fe": 0.60,
    "Co": 0.50,
    "Ni": 0.60,
    "Cu": 0.36,
    "Mo": 0.10,
}
ELEMENTS = tuple(UPPER_LIMITS)
ELEMENTS_BY_SIZE = {4: ELEMENTS[2:6], 6: ELEMENTS[:6], 8: ELEMENTS[:8], 10: ELEMENTS}
STEP = 0.001

# The workbook's process columns, and the treatment that every candidate alloy is given.
PROCESS = {"Hom_Temp(K)": 1173.0, "CR(%)": 50.0, "Anneal_Temp(K)": 973.0, "Anneal_Time(h)": 1.0}

# The workbook's property columns, and what the figure of merit divides each by (Xian et al. 2025).
PROPERTY_SCALES = {"YS(Mpa)": 3016.873, "UTS(Mpa)": 3088.03, "El(%)": 71.23679}
