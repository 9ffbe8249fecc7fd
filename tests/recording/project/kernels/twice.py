from kernels.memory import recall


def recall_in_halves(a, b, c):
    half = (a.shape[1] + 1) // 2
    first, state = recall(a[:, :half], b[:, :half], c[:, :half])
    if half == a.shape[1]:
        return first
    out = b.new_empty(b.shape)
    out[:, :half], out[:, half:] = first, recall(a[:, half:], b[:, half:], c[:, half:], state)[0]
    return out
