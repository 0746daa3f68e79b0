from tegula import kernel


@kernel.schedule("softmax", space={"width": [4, 8]})
def narrow(k, cpu, width):
    if k.loops("k")[0].trips < width:
        return None
    return k.vectorize("k", width, reassociate=True)
